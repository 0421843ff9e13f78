"""One file for each family of logs. Each registers its reader with `registry.log_format`."""
