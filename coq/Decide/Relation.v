(** Relations on finitely many events as boolean matrices, with Warshall's transitive closure. *)

From Coq Require Import Bool Lia List Relations.
From Cuq Require Export Common.Node.
Import ListNotations.

Register Inline andb.
Register Inline orb.

Definition test := node -> node -> bool.

(** Rows and columns are numbered by [index_of]. *)
Definition matrix := list (list bool).

Definition row (M : matrix) (m : node) : list bool := nth (index_of (event_of m)) M [].
Definition holds_for (cells : list bool) (n : node) : bool := nth (index_of (event_of n)) cells false.
Definition related (M : matrix) : test := fun m n => holds_for (row M m) n.

Fixpoint either (a b : list bool) : list bool :=
  match a, b with x :: a', y :: b' => (x || y) :: either a' b' | [], _ => b | _, [] => a end.

(** Adds the paths that pass through [k]. *)
Definition through (k : node) (M : matrix) : matrix :=
  let onwards := row M k in map (fun cells => if holds_for cells k then either cells onwards else cells) M.

Lemma holds_either a b n : holds_for (either a b) n = holds_for a n || holds_for b n.
Proof.
  unfold holds_for. generalize (index_of (event_of n)). revert b.
  induction a as [| x a IH]; intros [| y b] [| i]; cbn; auto using orb_false_r, eq_sym.
Qed.

Lemma related_through k M m n : related (through k M) m n = related M m n || (related M m k && related M k n).
Proof.
  unfold related, through. set (grow := fun cells => if holds_for cells k then _ else _).
  assert (row (map grow M) m = grow (row M m)) as ->.
  { unfold row. rewrite <- (map_nth grow). f_equal. unfold grow, holds_for. now destruct (index_of (event_of k)). }
  unfold grow. destruct (holds_for (row M m) k); [apply holds_either | now rewrite orb_false_r].
Qed.

Lemma through_all ks M k m n : In k ks -> let C := fold_right through M ks in
  related C m k = true -> related C k n = true -> related C m n = true.
Proof.
  revert m n. induction ks as [| j rest IH]; [easy |]. cbn [fold_right]. intros m n listed.
  cbn zeta in *. rewrite !related_through, !orb_true_iff, !andb_true_iff.
  destruct listed as [-> | listed]; [tauto |].
  pose proof (IH m n listed). pose proof (IH m j listed). pose proof (IH j n listed). tauto.
Qed.

Section Operations.
  Variable nodes : list node.

  Definition tabulate (r : test) : matrix := map (fun m => map (r m) nodes) nodes.
  Definition memo (r : test) : test := related (tabulate r).
  Definition closure (r : test) : test := related (fold_right through (tabulate r) nodes).
  Definition compose (a b : test) : test := fun m n => any (fun k => a m k && b k n) nodes.
  Definition included (a b : test) : bool := negb (any (fun m => any (fun n => a m n && negb (b m n)) nodes) nodes).
End Operations.

(** [events] lists those that happen, each at the position of its index. *)
Record enumerates (G : graph) (events : list event) : Prop := {
  listed_iff : forall e, In e events <-> happens G e;
  numbered : forall e, In e events -> nth_error events (index_of e) = Some e
}.

Section Agreement.
  Variables (G : graph) (events : list event).
  Hypothesis finite : enumerates G events.
  Local Notation N := (node_in G).
  Local Notation nodes := (map (node_in G) events).

  Definition agrees (r : test) (R : relation event) : Prop :=
    forall e f, happens G e -> happens G f -> (r (N e) (N f) = true <-> R e f).

  Definition within (R : relation event) : Prop := forall e f, R e f -> happens G e /\ happens G f.

  Lemma any_node_iff (p : node -> bool) : any p nodes = true <-> exists e, happens G e /\ p (N e) = true.
  Proof.
    rewrite any_iff. split.
    - intros (n & (e & <- & ?%finite)%in_map_iff & ?). eauto.
    - intros (e & ?%finite & ?). eauto using in_map.
  Qed.

  Lemma memo_eq r e f : happens G e -> happens G f -> memo nodes r (N e) (N f) = r (N e) (N f).
  Proof.
    assert (forall A (g : node -> A) d e, happens G e -> nth (index_of e) (map g nodes) d = g (N e)) as cell
      by (intros; now apply nth_error_nth, map_nth_error, map_nth_error, finite, finite).
    intros. unfold memo, related, holds_for, row, tabulate. cbn [event_of node_in]. now rewrite !cell.
  Qed.

  Lemma memo_agrees r R : agrees r R -> agrees (memo nodes r) R.
  Proof. intros same e f ? ?. rewrite memo_eq; auto. Qed.

  Lemma closure_within R : within R -> within (clos_trans event R).
  Proof. intros inside. induction 1; [auto | tauto]. Qed.

  Lemma closure_agrees r R : agrees r R -> within R -> agrees (closure nodes r) (clos_trans event R).
  Proof.
    intros same inside e f in_e in_f. unfold closure. split.
    - generalize (tabulate nodes r) (memo_agrees r R same : agrees (related (tabulate nodes r)) R). intros M base.
      revert e f in_e in_f. generalize (fun e => proj1 (listed_iff _ _ finite e)). generalize events.
      intros ks. induction ks as [| k rest IH]; cbn [map fold_right In]; intros happening e f in_e in_f.
      + intros ?%base; auto using t_step.
      + rewrite related_through, orb_true_iff, andb_true_iff.
        intros [? | [? ?]]; [| apply t_trans with k]; apply IH; auto.
    - intros path. clear in_e in_f. induction path as [e f step | e k f first IH _ IH'].
      + destruct (inside e f step). apply (memo_agrees r R same) in step; auto.
        revert step. unfold memo. generalize (tabulate nodes r). intros M step.
        generalize nodes. intros ks.
        induction ks as [| k rest IH]; cbn [fold_right]; now rewrite ?related_through, ?IH.
      + apply through_all with (N k); auto. apply in_map, finite. now apply closure_within in first.
  Qed.

  Lemma compose_agrees a A b B : agrees a A -> agrees b B -> within A ->
    agrees (compose nodes a b) (fun e f => exists k, A e k /\ B k f).
  Proof.
    intros same_a same_b inside e f in_e in_f. unfold compose. rewrite any_node_iff. split.
    - intros (k & ? & [?%same_a ?%same_b]%andb_true_iff); eauto.
    - intros (k & first & ?). destruct (inside _ _ first) as [_ in_k]. exists k.
      now rewrite andb_true_iff, (same_a e k), (same_b k f).
  Qed.

  Lemma included_iff a A b B : agrees a A -> agrees b B -> within A ->
    included nodes a b = true <-> forall e f, A e f -> B e f.
  Proof.
    intros same_a same_b inside. unfold included. rewrite negb_true_iff, <- not_true_iff_false, any_node_iff. split.
    - intros none e f holds. destruct (inside e f holds). apply same_b; auto. apply not_false_iff_true.
      intros fails.
      apply none. exists e. split; [easy |]. apply any_node_iff. exists f. split; [easy |].
      rewrite fails, andb_true_r. now apply same_a.
    - intros all (e & ? & (f & ? & [holds%same_a fails]%andb_true_iff)%any_node_iff); auto.
      apply all, same_b in holds; auto. now rewrite holds in fails.
  Qed.
End Agreement.
