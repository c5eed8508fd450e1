"""From audio to cached vectors."""
