FROM rngbench/policy-base
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY client_policy.py .
CMD ["client_policy:generate"]
