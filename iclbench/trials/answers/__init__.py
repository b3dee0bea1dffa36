"""The ways in which a trial is answered: by likelihood, by a generated reply, or by a reply that a judge reads."""
