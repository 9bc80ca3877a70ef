"""Fair-MVC: Zheng, Zhu and He, "Fairness-aware Multi-view Clustering", SDM 2023."""
