name: fisher
dimensions: null
