# The price of an hour of each instance type. This one is made up.
currency: USD
m5.2xlarge: 0.40
