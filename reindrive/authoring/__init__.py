"""Commands that write scenario files: from a sentence, as OpenSCENARIO, and from the hardest of a set."""
