"""Pictures for people: movies, contact sheets and plots."""
