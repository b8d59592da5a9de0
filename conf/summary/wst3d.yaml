statistics: [wst3d]
