"""What an honest worker computes in a round."""
