"""Jobs on files: pairing, fitting, predicting and scoring. All private but `load`."""
