"""Model adapters: the only code that imports torch."""

import logging

# Where torchao is installed, transformers imports it, and it warns that its GPU kernels do not load.
logging.getLogger("torchao").setLevel(logging.ERROR)
logging.getLogger("torch.utils._pytree").addFilter(lambda record: record.levelno >= logging.ERROR)
