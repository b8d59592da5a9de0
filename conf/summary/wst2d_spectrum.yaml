statistics: [wst2d, spectrum]
