(** An execution has finitely many events, so a proof of a negation may choose something for each of
    them, and decide any relation between them, without an axiom. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Kernel.Execution.
Import ListNotations.
Local Open Scope Z_scope.

Definition event_eq_dec (e f : event) : {e = f} + {e <> f}.
Proof. decide equality; [apply Nat.eq_dec | decide equality; apply Z.eq_dec]. Defined.

Definition up_to (n : Z) : list Z := map Z.of_nat (seq 0 (Z.to_nat n)).

Lemma in_up_to n i : 0 <= i < n -> In i (up_to n).
Proof. intros range. apply in_map_iff. exists (Z.to_nat i). rewrite in_seq. lia. Qed.

(** Numbers that are distinct, lie below [n] and avoid [m] are fewer than [n]. *)
Lemma pigeonhole {A} (number : A -> Z) n m (l : list A) : NoDup l -> 0 <= m < n ->
  Z.of_nat (length l) < n \/
  (exists a, In a l /\ (number a = m \/ number a < 0 \/ n <= number a)) \/
  (exists a b, In a l /\ In b l /\ a <> b /\ number a = number b).
Proof.
  intros distinct inside.
  enough (cases : (NoDup (m :: map number l) /\ incl (m :: map number l) (up_to n)) \/ _)
    by (destruct cases as [[once within] | fault]; [left | right; exact fault];
        apply (NoDup_incl_length once) in within; unfold up_to in within;
        simpl in within; rewrite !map_length, seq_length in within; lia).
  induction distinct as [| a l new _ [[once within] | [(b & ? & ?) | (b & c & ? & ? & ?)]]].
  - left. split; [repeat constructor; easy | intros i [<- | []]; now apply in_up_to].
  - assert (range : (number a <> m /\ 0 <= number a < n) \/ (number a = m \/ number a < 0 \/ n <= number a))
      by lia.
    destruct range as [[other range] | bad]; [| right; left; exists a; simpl; auto].
    destruct (in_dec Z.eq_dec (number a) (map number l)) as [(b & same & found)%in_map_iff | unseen].
    + right; right. exists a, b. simpl. repeat split; auto. congruence.
    + left. apply NoDup_cons_iff in once as [avoided once]. split.
      * repeat constructor; simpl; tauto.
      * intros i [<- | [<- | found]]; auto using in_up_to, in_cons.
  - right; left. exists b. simpl. auto.
  - right; right. exists b, c. simpl. auto.
Qed.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypothesis executed : executes X k.

  Lemma happens_action e : happens (graph_of X) e <-> exists a, action_at X e = Some a.
  Proof. unfold happens. simpl. destruct (action_at X e); split; eauto; try easy. now intros []. Qed.

  Lemma happens_index e : happens (graph_of X) e <-> (index_of e < length (trace X (thread_of e)))%nat.
  Proof. rewrite <- nth_error_Some. unfold happens. simpl. fold (action_at X e). now destruct (action_at X e). Qed.

  Lemma happens_launched e : happens (graph_of X) e -> launched (launch_of X) (thread_of e).
  Proof.
    intros within%happens_index. apply (only_launched _ _ executed). intros empty. now rewrite empty in within.
  Qed.

  Lemma finitely_many : exists all, forall e, happens (graph_of X) e -> In e all.
  Proof.
    exists (flat_map (fun b => flat_map (fun r =>
      map (Event (Thread 0 b r)) (seq 0 (length (trace X (Thread 0 b r)))))
                                 (up_to (volume (block_dim (launch_of X)))))
              (up_to (volume (grid_dim (launch_of X))))).
    intros [[g b r] i] real. destruct (happens_launched _ real) as (one_gpu & blocks & ranks).
    apply happens_index in real. simpl in *. subst g.
    apply in_flat_map. exists b. split; [now apply in_up_to|].
    apply in_flat_map. exists r. split; [now apply in_up_to|]. apply in_map, in_seq. lia.
  Qed.

  Lemma choose_for_each {B} (default : B) (P : event -> B -> Prop) :
    (forall e, happens (graph_of X) e -> ~ ~ exists b, P e b) ->
    ~ ~ exists choice, forall e, happens (graph_of X) e -> P e (choice e).
  Proof.
    intros each none. destruct finitely_many as [all complete].
    enough (some : ~ ~ exists choice, forall e, In e all -> happens (graph_of X) e -> P e (choice e))
      by (apply some; intros [choice good]; eauto).
    clear complete none. induction all as [| e rest step]; intros none; [apply none;
      now exists (fun _ => default)|].
    apply step. intros [choice good].
    destruct (label_of (graph_of X) e) eqn:label; [| apply none; exists choice; intros f [<- | ?]; [easy | auto]].
    apply (each e); [congruence|]. intros [b fits]. apply none.
    exists (fun f => if event_eq_dec e f then b else choice f). intros f found real.
    destruct (event_eq_dec e f) as [<- | other]; [assumption|]. destruct found; [contradiction | auto].
  Qed.

  Definition decides (test : event -> event -> bool) (R : event -> event -> Prop) : Prop :=
    forall e, happens (graph_of X) e -> forall f, happens (graph_of X) f -> (test e f = true <-> R e f).

  Lemma decide_relation R : ~ ~ exists test, decides test R.
  Proof.
    apply (choose_for_each (fun _ => false) (fun e row => forall f, happens _ f -> row f = true <-> R e f)).
    intros e _. apply (choose_for_each false (fun f b => b = true <-> R e f)).
    intros f _ none. apply none. exists false. split; [discriminate|]. intros related. destruct none.
    now exists true.
  Qed.
End Execution.
