"""What people do with graded slides: sign them, correct their outlines, and read them in studies."""
