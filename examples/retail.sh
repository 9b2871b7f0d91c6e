#!/bin/sh
# From a real shop's raw log to the report of a repair. Everything is written under data/shop.
set -eux
examples=$(dirname "$0")
popbias split "$examples/online-retail.parquet" --out data/shop \
    --set 'data.not_products=POST,DOT,C2,M,D,S,B,BANK CHARGES,AMAZONFEE,CRUK'
python "$examples/als.py" data/shop/train.parquet data/shop/als.parquet
popbias rerank data/shop --candidates data/shop/als.parquet --rescore --add-candidates
