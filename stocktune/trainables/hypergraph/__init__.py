"""The LSTM + hypergraph attention ranker, with nothing of size stocks x stocks."""
