"""Schemes that turn one clip's embeddings into several views."""
