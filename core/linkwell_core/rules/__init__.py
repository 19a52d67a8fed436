"""Rules, which are paths of relations that imply a relation: mined, walked, shown as evidence."""
