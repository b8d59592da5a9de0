statistics: [wst2d]
