"""`runbook`: synthetic operating procedures that cannot be guessed without a memory."""
