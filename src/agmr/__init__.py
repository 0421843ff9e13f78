"""See which parts of its memory an LLM agent really used, and repair the memory from that evidence.

`__init__.pyi` lists the public names. Each loads at its first use, so importing agmr is quick and brings in no torch.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
