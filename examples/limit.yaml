limits:
  orders: { max: 4 }
