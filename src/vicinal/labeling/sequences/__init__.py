"""`SequenceLabeler`, and how tables reach the stack."""
