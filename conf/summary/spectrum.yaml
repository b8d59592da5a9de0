statistics: [spectrum]
