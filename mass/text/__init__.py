"""Raw text: reading lines, and turning them into dictionary tokens and back."""
