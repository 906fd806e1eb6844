"""One episode: from what the operator asked for, through play, to a sealed run folder."""
