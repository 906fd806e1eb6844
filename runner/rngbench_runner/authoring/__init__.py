"""For the authors of policies: a submission to start from, and a trial of an image."""
