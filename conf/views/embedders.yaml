kind: EmbedderViews
