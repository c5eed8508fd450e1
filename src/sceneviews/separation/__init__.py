"""Foreground and background by robust PCA of the spectrogram."""
