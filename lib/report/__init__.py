"""Reports built from the ledger. Only this package imports pandas."""
