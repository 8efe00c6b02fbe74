"""What training needs in every frontend: update rules, initializers and quantizing."""
