CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    email TEXT NOT NULL,
    item TEXT NOT NULL,
    total_usd REAL NOT NULL,
    status TEXT NOT NULL,
    tracking TEXT,
    days_since_delivery INTEGER
);
INSERT INTO orders VALUES
    (881, 'c1@example.com', 'desk lamp',      39.90, 'shipped',    'TRK-4471', NULL),
    (882, 'c1@example.com', 'office chair',  249.00, 'processing', NULL,       NULL),
    (883, 'c2@example.com', 'headphones',     89.50, 'delivered',  'TRK-3108', 6),
    (884, 'c2@example.com', 'keyboard',       64.00, 'delivered',  'TRK-1950', 45),
    (885, 'c3@example.com', 'monitor',       319.99, 'shipped',    'TRK-5522', NULL),
    (886, 'c3@example.com', 'webcam',         54.25, 'cancelled',  NULL,       NULL),
    (887, 'c4@example.com', 'standing desk', 480.00, 'delivered',  'TRK-2716', 30),
    (888, 'c4@example.com', 'cable tray',     18.75, 'processing', NULL,       NULL),
    (889, 'c5@example.com', 'microphone',    120.00, 'refunded',   'TRK-2044', 12);

CREATE TABLE products (name TEXT PRIMARY KEY, price_usd REAL NOT NULL, in_stock INTEGER NOT NULL);
INSERT INTO products VALUES
    ('desk lamp', 39.90, 14), ('office chair', 249.00, 3), ('headphones', 89.50, 0), ('keyboard', 64.00, 27),
    ('monitor', 319.99, 8), ('webcam', 54.25, 0), ('standing desk', 480.00, 2), ('cable tray', 18.75, 60),
    ('microphone', 120.00, 11);

CREATE TABLE policies (topic TEXT PRIMARY KEY, text TEXT NOT NULL);
INSERT INTO policies VALUES
    ('returns', 'A delivered order can be refunded for 30 days after delivery.'),
    ('shipping', 'Shipping takes 3 to 5 business days, and is free from $50.'),
    ('warranty', 'Every product has a warranty of 2 years.');

CREATE TABLE tickets (id INTEGER PRIMARY KEY, summary TEXT NOT NULL);
INSERT INTO tickets VALUES (5000, 'A parcel arrived wet.');
