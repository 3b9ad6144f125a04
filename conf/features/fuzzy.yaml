fuzzy:
  memberships: null
  columns: null
