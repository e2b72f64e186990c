"""The dashboard: Streamlit pages, and the slide viewer with its routes."""
