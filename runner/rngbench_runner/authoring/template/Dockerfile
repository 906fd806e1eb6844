FROM rngbench/policy-base
COPY my_policy.py .
CMD ["my_policy:generate"]
