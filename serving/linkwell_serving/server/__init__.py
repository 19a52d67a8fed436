"""What `linkwell serve` runs."""
