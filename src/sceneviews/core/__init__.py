"""Records, the base of every part, linear algebra, hardware, files and errors."""
