"""The default method: several corrections and clusterings, one label-free score, and one small model at the end."""
