"""What may vary in each family, and the published configurations."""
