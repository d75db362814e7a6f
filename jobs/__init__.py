"""The verbs: adding inputs, planning and running a refresh, and the command line."""
