"""Reading users' tables: cells, ids, codes and numbers."""
