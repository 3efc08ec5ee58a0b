"""Other programs' formats: fairseq's Transformer, the original MASS and CTranslate2. Imports no fairseq."""
