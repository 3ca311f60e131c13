"""Can these predictions be used? One answer in three levels, for any posterior."""
