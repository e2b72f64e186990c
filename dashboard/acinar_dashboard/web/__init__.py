"""What is served beside Streamlit: sign-in, tiles, overlays and files."""
