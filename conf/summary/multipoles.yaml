statistics: [multipoles]
