"""See which parts of its memory an LLM agent really used, and repair the memory from that evidence.

`__init__.pyi` lists the public names. Each loads at its first use, so importing agmr is quick and brings in no torch.
"""

import lazy_loader

__version__ = "0.1.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name):
    """A public function or constructor answers a wrong argument with an error that names it."""
    found = _load(name)
    from agmr.interp.arguments import checked

    if not isinstance(found, type):
        found = globals()[name] = checked(found)
        found.__module__ = __name__  # where pickle looks for it
    elif "__init__" in vars(found):
        found.__init__ = checked(found.__init__)
    return found
