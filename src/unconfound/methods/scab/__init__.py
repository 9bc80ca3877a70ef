"""SCAB: Yao, Pan, Li, Tsang and Yao, "Sanitized Clustering against Confounding Bias", 2023."""
