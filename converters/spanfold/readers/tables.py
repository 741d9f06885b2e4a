from spanfold.readers.csv_table import find_table as find_table
