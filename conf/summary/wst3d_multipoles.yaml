statistics: [wst3d, multipoles]
