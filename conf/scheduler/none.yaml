# A constant learning rate.
{}
