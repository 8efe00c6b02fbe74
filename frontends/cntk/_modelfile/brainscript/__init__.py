"""CNTK 1's binary format, in which BrainScript and NDL models were saved."""
