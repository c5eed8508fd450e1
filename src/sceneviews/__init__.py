"""Acoustic scene classification by multi-view learning.

`__init__.pyi` lists the public names. Each is imported when it is first used, so that no command pays for the libraries
of another.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
