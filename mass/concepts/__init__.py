"""Concept-based curriculum masking (Lee et al. 2022): hide well-connected concepts first, then widen along a graph."""
